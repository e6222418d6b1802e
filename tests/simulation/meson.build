simulation = executable(
  'simulation',
  files(
    'chance.cpp',
    'cloud.cpp',
    'edition.cpp',
    'machine.cpp',
    'main.cpp',
    'manager.cpp',
    'referee.cpp',
    'static_hosts.cpp',
    'story.cpp',
  ),
  dependencies: host_dep,
)
test('simulation', simulation, args: ['1', '200'], timeout: 120)
