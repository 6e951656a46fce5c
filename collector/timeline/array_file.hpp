#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/fd.hpp"

namespace ringrun::collector {

// A file that holds a whole JSON array while it grows, even if the disk fills or the process dies.
//
// New room is filled with spaces, and the closing bracket is moved behind it, before any element is
// written there. The kernel cuts a write short only between pages, so elements avoid those borders.
//
// Every element after the first is given as a line that starts with ",\n".
class ArrayFile {
 public:
  // Throws Error.
  ArrayFile(const std::string& path, std::string_view first_element, uint64_t size_limit);

  // Takes all of the lines, or returns false if they would pass the size limit.
  bool add(std::string_view lines);
  // Returns false, with errno set, if what was added is lost.
  bool flush();
  // Ends the flushed array with a short line, which the next flush replaces.
  void end_with(std::string_view line);

  // Gives back the descriptor and the buffer, until the next write.
  void close();
  // Whether it has been removed, replaced or rewritten since it was closed.
  bool is_gone() const;

 private:
  bool reopen();
  bool write_at(uint64_t offset, std::string_view text);
  bool extend_to(uint64_t size);

  std::string path_;  // Absolute, since a program may change its directory.
  Fd file_;
  struct stat when_closed_{};
  uint64_t size_limit_;
  uint64_t elements_end_ = 0;
  size_t ending_size_ = 0;
  uint64_t file_size_ = 0;
  std::string unwritten_;
};

}  // namespace ringrun::collector
