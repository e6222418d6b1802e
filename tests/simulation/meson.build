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

# With sanitizers a story takes about ten times as long.
share = get_option('b_sanitize') == 'none' ? 1 : 4
foreach name, batch : {
  'simulation': [0, 200],
  'simulation of jobs': [1000000, 25],
  'simulation of failover': [2000000, 8],
}
  first = batch[0] + 1
  last = batch[0] + batch[1] / share
  test(name, simulation, args: [first.to_string(), last.to_string()], timeout: 240)
endforeach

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
