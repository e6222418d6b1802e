host_deps = [
  sdk_types_dep,
  dependency('boost', modules: ['context', 'program_options']),
  dependency('dl'),
  dependency('libcrypto'),
  dependency('libssh2'),
  dependency('spdlog'),
  dependency('threads'),
  dependency('yaml-cpp'),
]

# From the bottom up: a layer includes only those before it.
host_sources = []
subdir('support')
subdir('config')
subdir('plugin')
subdir('transport')
subdir('sync')
subdir('cluster')
subdir('conformance')
subdir('bundle')
subdir('cli')

host_lib = static_library(
  'host',
  host_sources,
  cpp_args: '-DCLUSTERHOST_VERSION="@0@"'.format(meson.project_version()),
  dependencies: host_deps,
)
host_dep = declare_dependency(link_with: host_lib, include_directories: '.', dependencies: host_deps)

executable('clusterhost', 'main.cpp', dependencies: host_dep, install: true)
