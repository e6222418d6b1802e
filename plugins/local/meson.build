shared_module(
  'local',
  ['claims.cpp', 'hosts.cpp', 'plugin.cpp', 'processes.cpp', 'sandbox.cpp', 'static_hosts.cpp'],
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_dir,
)
