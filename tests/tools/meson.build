executable('decide', 'decide.cpp', dependencies: host_dep)
