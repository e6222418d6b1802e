# find_package(clusterhost) gives clusterhost::sdk. With COMPONENTS http it also gives
# clusterhost::sdk-http, which brings the first with it. Link either to a MODULE library.
include(CMakeFindDependencyMacro)
find_dependency(nlohmann_json 3.11)
get_filename_component(_clusterhost_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET clusterhost::sdk)
  add_library(clusterhost::sdk STATIC IMPORTED)
  set_target_properties(clusterhost::sdk PROPERTIES
    IMPORTED_LOCATION "${_clusterhost_prefix}/lib/libclusterhost-sdk.a"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_clusterhost_prefix}/include"
    INTERFACE_LINK_LIBRARIES nlohmann_json::nlohmann_json
    INTERFACE_LINK_OPTIONS
      "LINKER:--version-script=${_clusterhost_prefix}/lib/clusterhost/exports.map")
endif()

foreach(_clusterhost_component IN LISTS clusterhost_FIND_COMPONENTS)
  if(NOT _clusterhost_component STREQUAL "http")
    set(clusterhost_FOUND FALSE)
    set(clusterhost_NOT_FOUND_MESSAGE "The only component is http, not ${_clusterhost_component}")
  elseif(NOT TARGET clusterhost::sdk-http)
    find_dependency(CURL 7.77)
    add_library(clusterhost::sdk-http STATIC IMPORTED)
    set_target_properties(clusterhost::sdk-http PROPERTIES
      IMPORTED_LOCATION "${_clusterhost_prefix}/lib/libclusterhost-sdk-http.a"
      INTERFACE_LINK_LIBRARIES "clusterhost::sdk;CURL::libcurl")
  endif()
endforeach()
