layer_sources = files(
  'container.cpp',
  'delivery.cpp',
  'head.cpp',
  'lock.cpp',
  'record.cpp',
  'shell.cpp',
  'steps.cpp',
  'vacate.cpp',
)
layer_sources += custom_target(
  input: ['scripts/trust_key.sh'],
  output: 'scripts.hpp',
  command: [embed, 'clusterhost::scripts', '@INPUT@'],
  depend_files: shell_library,
  capture: true,
)
