project(
  'clusterhost',
  ['c', 'cpp'],
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'warning_level=2', 'buildtype=release'],
)

# Designated initialisers name only the fields that differ from their defaults.
add_project_arguments('-Wno-missing-field-initializers', language: ['c', 'cpp'])

subdir('sdk')
subdir('host')
subdir('plugins')
if get_option('tests')
  subdir('tests')
endif
