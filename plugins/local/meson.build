local_scripts = custom_target(
  input: [
    'scripts/amend.sh',
    'scripts/authorize.sh',
    'scripts/claim.sh',
    'scripts/end_sandbox_nodes.sh',
    'scripts/examine.sh',
    'scripts/note.sh',
    'scripts/release.sh',
    'scripts/sandbox_bashrc.sh',
    'scripts/sandbox_guard.sh',
    'scripts/survey.sh',
  ],
  output: 'scripts.hpp',
  command: [embed, 'clusterhost::local::scripts', '@INPUT@'],
  depend_files: shell_library + files('scripts/claim_file.sh', 'scripts/end_marked.sh'),
  capture: true,
)

file_rules = configure_file(
  input: '../file_rules.cpp.in',
  output: 'file_rules.cpp',
  configuration: {'RULES': import('fs').read('file_rules.json')},
)

shared_module(
  'local',
  [
    'claims.cpp',
    'examination.cpp',
    'hosts.cpp',
    'plugin.cpp',
    'processes.cpp',
    'sandbox.cpp',
    'static_discovery.cpp',
    'static_doctor.cpp',
    'static_hosts.cpp',
    'survey.cpp',
    'trail.cpp',
  ],
  local_scripts,
  file_rules,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  include_directories: '..',
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_dir,
)
