local_scripts = custom_target(
  input: [
    'scripts/amend.sh',
    'scripts/authorize.sh',
    'scripts/claim.sh',
    'scripts/end_sandbox_nodes.sh',
    'scripts/note.sh',
    'scripts/release.sh',
    'scripts/sandbox_bashrc.sh',
    'scripts/survey.sh',
  ],
  output: 'scripts.hpp',
  command: [embed, 'clusterhost::local::scripts', '@INPUT@'],
  depend_files: shell_library + files('scripts/claim_file.sh', 'scripts/end_marked.sh'),
  capture: true,
)

shared_module(
  'local',
  [
    'claims.cpp',
    'hosts.cpp',
    'plugin.cpp',
    'processes.cpp',
    'sandbox.cpp',
    'static_hosts.cpp',
    'survey.cpp',
    'trail.cpp',
  ],
  local_scripts,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_dir,
)
