local_scripts = custom_target(
  input: ['scripts/authorize.sh'],
  output: 'scripts.hpp',
  command: [embed, 'clusterhost::local::scripts', '@INPUT@'],
  depend_files: shell_library,
  capture: true,
)

shared_module(
  'local',
  ['claims.cpp', 'hosts.cpp', 'plugin.cpp', 'processes.cpp', 'sandbox.cpp', 'static_hosts.cpp'],
  local_scripts,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_dir,
)
