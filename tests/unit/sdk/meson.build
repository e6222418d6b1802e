test('sdk', executable('sdk-test', 'batching_test.cpp', dependencies: [catch_dep, sdk_types_dep]))
