aws_scripts = custom_target(
  input: ['scripts/authorize_at_boot.sh'],
  output: 'scripts.hpp',
  command: [embed, 'aws::scripts', '@INPUT@'],
  capture: true,
)

shared_module(
  'aws',
  [
    'api.cpp',
    'configure.cpp',
    'credentials.cpp',
    'identity.cpp',
    'instances.cpp',
    'launch.cpp',
    'network.cpp',
    'policy.cpp',
    'prepare.cpp',
    'preview.cpp',
    'profiles.cpp',
    'provider.cpp',
    'shapes.cpp',
    'text.cpp',
    'user_data.cpp',
  ],
  aws_scripts,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  dependencies: [sdk_dep, common_dep, dependency('pugixml'), dependency('zlib')],
  install: true,
  install_dir: plugin_dir,
)
