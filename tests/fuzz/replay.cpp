// Runs a fuzz target on each file of a directory, in place of libFuzzer.
#include "support/error.hpp"
#include "support/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size);

int main(int, char** argv) {
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    fmt::print(stderr, "{}\n", file.path().string());
    const std::string bytes = clusterhost::read_file(file).value();
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
