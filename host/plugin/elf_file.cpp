#include "plugin/elf_file.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/error.hpp"
#include "support/fd.hpp"

// The linker's name for this program's own ELF header.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace clusterhost {
namespace {

/// Reads parts of an ELF file that may be damaged. Loading a truncated one would raise SIGBUS.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path)
      : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status {};
    if (!file_ || fstat(file_.get(), &status) != 0) throw Error(std::strerror(errno));
    size_ = status.st_size;
    header_ = table<ElfW(Ehdr)>(0, 1).front();
    if (header_.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
        header_.e_machine != __ehdr_start.e_machine) {
      throw Error("it was built for another processor architecture");
    }
    if (header_.e_type != ET_DYN) throw Error("it is not a shared object", "link it with -shared");
    for (const auto& segment : table<ElfW(Phdr)>(header_.e_phoff, header_.e_phnum)) {
      require(segment.p_offset, segment.p_filesz);
    }
  }

  /// Empty if there is no such section.
  std::string section(std::string_view name, std::size_t limit) const {
    if (header_.e_shstrndx >= header_.e_shnum) return {};
    const auto sections = table<ElfW(Shdr)>(header_.e_shoff, header_.e_shnum);
    const auto& of_names = sections[header_.e_shstrndx];
    const std::string names = bytes(of_names.sh_offset, of_names.sh_size);
    for (const auto& section : sections) {
      if (section.sh_name < names.size() && name == names.c_str() + section.sh_name) {
        return bytes(section.sh_offset, std::min(section.sh_size, limit));
      }
    }
    return {};
  }

 private:
  void require(std::size_t offset, std::size_t size) const {
    if (offset > size_ || size > size_ - offset) {
      throw Error("the file is truncated", "copy or build it again");
    }
  }

  std::string bytes(std::size_t offset, std::size_t size) const {
    require(offset, size);
    std::string data(size, '\0');
    if (pread(file_.get(), data.data(), size, static_cast<off_t>(offset)) < 0) {
      throw Error(std::strerror(errno));
    }
    return data;
  }

  template <class T>
  std::vector<T> table(std::size_t offset, std::size_t count) const {
    const std::string data = bytes(offset, count * sizeof(T));
    std::vector<T> entries(count);
    data.copy(reinterpret_cast<char*>(entries.data()), data.size());
    return entries;
  }

  Fd file_;
  std::size_t size_ = 0;
  ElfW(Ehdr) header_{};
};

}  // namespace

std::string read_elf_section(const std::filesystem::path& path, std::string_view name,
                             std::size_t limit) {
  return ElfFile(path).section(name, limit);
}

}  // namespace clusterhost
