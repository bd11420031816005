# Each folder is a library that may use only those before it. `./dev lint` reads their order here,
# and holds the includes to it.
add_library(ladle_core INTERFACE)

# Merely loading Arrow or the clouds' SDKs doubles the time that the server takes to start. So a
# folder inside a layer that has a CMakeLists.txt of its own is a module, which is loaded when it is
# first needed.
file(GLOB module_folders CONFIGURE_DEPENDS */*/*/CMakeLists.txt)
list(TRANSFORM module_folders REPLACE /CMakeLists.txt$ "")

# The arguments after the folder go to target_link_libraries().
function(add_layer folder)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
    foreach(module_folder IN LISTS module_folders)
      file(GLOB module_sources ${module_folder}/*.cc)
      list(REMOVE_ITEM sources ${module_sources})
    endforeach()
    add_library(ladle_${folder} STATIC ${sources})
    use_precompiled_header(ladle_common_headers ladle_${folder})
  endif()
  get_property(below TARGET ladle_core PROPERTY INTERFACE_LINK_LIBRARIES)
  target_link_libraries(ladle_${folder} PUBLIC ${below} ${ARGN})
  set_property(TARGET ladle_core PROPERTY INTERFACE_LINK_LIBRARIES ladle_${folder})
  set_property(GLOBAL APPEND PROPERTY LADLE_LAYERS ${folder})
endfunction()

add_layer(base ladle_proto PkgConfig::xxhash utf8_range::utf8_validity absl::check
          absl::flat_hash_set absl::log absl::statusor absl::synchronization opencv_core)
add_layer(config PRIVATE yaml-cpp::yaml-cpp)
add_layer(kernels)
add_layer(storage PRIVATE Crc32c::crc32c OpenSSL::Crypto PkgConfig::zlib_ng ${CMAKE_DL_LIBS})
add_layer(codec PRIVATE hwy::hwy libdeflate::libdeflate_shared libjpeg-turbo::jpeg
          libjpeg-turbo::turbojpeg opencv_imgcodecs opencv_imgproc PkgConfig::avif
          PkgConfig::webp PNG::PNG TIFF::TIFF)
add_layer(data PRIVATE Crc32c::crc32c simdjson::simdjson)
add_layer(formats PRIVATE Crc32c::crc32c libdeflate::libdeflate_shared PkgConfig::libzip
          hwy::hwy PkgConfig::brotli PkgConfig::zstd Snappy::snappy pugixml::pugixml
          simdjson::simdjson)
add_layer(images)
add_layer(sampling)
add_layer(labels PRIVATE Crc32c::crc32c libdeflate::libdeflate_shared)
add_layer(render)
add_layer(ops)
add_layer(fields)
add_layer(targets PRIVATE PkgConfig::zstd)
add_layer(pipeline)
add_layer(batch)
add_layer(scheduling)
add_layer(tools PRIVATE libdeflate::libdeflate_shared libjpeg-turbo::turbojpeg opencv_imgcodecs
          opencv_imgproc)

foreach(folder IN LISTS module_folders)
  add_subdirectory(${folder})
  get_directory_property(module DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  set_target_properties(${module} PROPERTIES
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  set_property(GLOBAL APPEND PROPERTY LADLE_MODULES ${module})
endforeach()
