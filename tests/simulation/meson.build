simulation = executable(
  'simulation',
  ['chance.cpp', 'cloud.cpp', 'machine.cpp', 'main.cpp', 'referee.cpp', 'story.cpp'],
  dependencies: host_dep,
)
test('simulation', simulation, args: ['1', '100'], timeout: 120)
