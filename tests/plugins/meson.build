executable('http-probe', 'http_probe.cpp', dependencies: sdk_http_dep)
