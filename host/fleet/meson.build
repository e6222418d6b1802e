layer_sources = files(
  'cluster.cpp',
  'guards.cpp',
  'inventory.cpp',
  'node.cpp',
  'owner.cpp',
  'tag_writer.cpp',
)
