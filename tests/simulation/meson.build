simulation = executable(
  'simulation',
  files(
    'chance.cpp',
    'cloud.cpp',
    'edition.cpp',
    'failover_story.cpp',
    'job_command.cpp',
    'job_story.cpp',
    'job_world.cpp',
    'machine.cpp',
    'main.cpp',
    'manager.cpp',
    'referee.cpp',
    'scheduler.cpp',
    'static_hosts.cpp',
    'story.cpp',
    'world.cpp',
  ),
  dependencies: host_dep,
)
test('simulation', simulation, args: ['1', '200'], timeout: 120)
test('simulation of jobs', simulation, args: ['1000001', '1000025'], timeout: 240)
test('simulation of failover', simulation, args: ['2000001', '2000008'], timeout: 240)

# Stories that once went wrong.
foreach seed : [
  '263',
  '313',
  '373',
  '1415',
  '2563',
  '4807',
  '6879',
  '8675',
  '11081',
  '15660',
  '16352',
  '17342',
  '17491',
  '18378',
  '18824',
  '23360',
  '23712',
  '24226',
  '31130',
  '33664',
  '49604',
  '69899',
  '77962',
  '99478',
  '1000090',
  '1000110',
  '1003530',
  '1004561',
]
  test('simulation ' + seed, simulation, args: [seed, seed])
endforeach
