project(
  'clusterhost',
  ['c', 'cpp'],
  version: '1.1.0',
  meson_version: '>=1.0',
  default_options: [
    'debug=false',
    'optimization=2',
    'c_std=c11',
    'cpp_std=c++20',
    'warning_level=2',
    # Most of a file's time goes on its headers, so each target is compiled as one unit.
    'unity=on',
    'unity_size=100',
  ],
)

# Designated initialisers name only the fields that differ from their defaults.
add_project_arguments('-Wno-missing-field-initializers', language: ['c', 'cpp'])

# When it optimises, GCC 12 reports overlapping copies and unset members in sound uses of std::string.
compiler = meson.get_compiler('cpp')
if compiler.get_id() == 'gcc' and compiler.version().version_compare('<13')
  add_project_arguments('-Wno-restrict', '-Wno-maybe-uninitialized', language: 'cpp')
endif
# Clang finds a deprecated call in GCC 12's own std::stable_sort.
if compiler.get_id() == 'clang'
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')
endif

add_project_arguments('-DCLUSTERHOST_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

subdir('sdk')
subdir('host')
subdir('plugins')
if get_option('tests')
  subdir('tests')
endif
