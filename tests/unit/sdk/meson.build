test('sdk', executable('sdk-test', 'batching_test.cpp', dependencies: [catch_dep, sdk_types_dep]))

test(
  'k8s',
  executable(
    'k8s-test',
    'k8s_test.cpp',
    '../../../plugins/k8s/pod.cpp',
    '../../../plugins/k8s/resources.cpp',
    dependencies: [catch_dep, common_dep],
  ),
)
