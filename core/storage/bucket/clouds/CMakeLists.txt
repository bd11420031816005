# Loaded at the first bucket path, so nothing else links the clouds' SDKs.
find_package(AWSSDK CONFIG REQUIRED COMPONENTS s3)
find_package(CURL 8.14 REQUIRED)
find_package(google_cloud_cpp_rest_internal CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS SSL)
add_library(ladle_buckets MODULE
  aws_sdk.cc cloud_bucket.cc cloud_store.cc gcs.cc google_sdk.cc http.cc keychain.cc s3.cc)
target_link_libraries(ladle_buckets PRIVATE
  ${AWSSDK_LINK_LIBRARIES} google-cloud-cpp::rest_internal CURL::libcurl OpenSSL::SSL
  simdjson::simdjson absl::log absl::statusor absl::synchronization)
add_dependencies(ladle_storage ladle_buckets)
