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
test('simulation', simulation, args: ['1', '100'], timeout: 120)

# Stories that once broke a promise.
foreach seed : ['378', '548', '50804', '54496', '58484']
  test('simulation ' + seed, simulation, args: [seed, seed])
endforeach
