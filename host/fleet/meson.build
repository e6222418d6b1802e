layer_sources = files(
  'cluster.cpp',
  'guards.cpp',
  'inventory.cpp',
  'node.cpp',
  'tag_writer.cpp',
)
