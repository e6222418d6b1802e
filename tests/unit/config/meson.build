test(
  'config',
  executable(
    'config-test',
    'cluster_file_test.cpp',
    'yaml_test.cpp',
    dependencies: [catch_dep, host_dep],
  ),
  timeout: 120,
)
