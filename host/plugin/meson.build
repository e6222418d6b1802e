layer_sources = files(
  'client.cpp',
  'discovery.cpp',
  'frame.cpp',
  'install.cpp',
  'loader.cpp',
  'manifest.cpp',
  'process.cpp',
)
