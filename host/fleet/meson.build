layer_sources = files(
  'cluster.cpp',
  'guards.cpp',
  'inventory.cpp',
  'node.cpp',
  'owner.cpp',
  'tag_writer.cpp',
)
layer_sources += custom_target(input: ['scripts/share_host_keys.sh'], kwargs: embedded)
