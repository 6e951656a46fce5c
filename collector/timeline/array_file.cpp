#include "collector/timeline/array_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/error.hpp"

namespace ringrun::collector {
namespace {

constexpr uint64_t kPage = 4096;
constexpr std::string_view kBracket = "\n]\n";
// Kept behind the elements, so that a full disk still takes the line that says so.
constexpr uint64_t kRoomForEnding = 256;
// Without O_NONBLOCK, a named pipe would hang instead of being refused.
constexpr int kOpenFlags = O_WRONLY | O_CLOEXEC | O_NONBLOCK;

}  // namespace

ArrayFile::ArrayFile(const std::string& path, std::string_view first_element, uint64_t size_limit)
    : file_(::open(path.c_str(), kOpenFlags | O_CREAT | O_TRUNC, 0666)), size_limit_(size_limit) {
  const std::string text = formatted("[\n{}{}", first_element, kBracket);
  if (!file_ || !write_at(0, text)) {
    const bool is_stream = errno == ESPIPE || errno == ENXIO;
    throw Error("cannot create the timeline {}: {}", in_quotes(path),
                is_stream ? "it must be a file, not a pipe or a terminal" : errno_text());
  }
  std::error_code has_no_name;
  path_ = std::filesystem::canonical(path, has_no_name);
  file_size_ = text.size();
  ending_size_ = kBracket.size();
  elements_end_ = file_size_ - ending_size_;
  extend_to(elements_end_ + kRoomForEnding);
}

bool ArrayFile::add(std::string_view lines) {
  const size_t before = unwritten_.size();
  while (!lines.empty()) {
    const uint64_t room = kPage - (elements_end_ + unwritten_.size()) % kPage;
    size_t fitting = lines.size() <= room ? lines.size() : lines.rfind(",\n", room);
    if (fitting == 0 && room == kPage) fitting = std::min(lines.find(",\n", 1), lines.size());
    if (fitting == 0) unwritten_.append(room, ' ');
    unwritten_ += lines.substr(0, fitting);
    lines.remove_prefix(fitting);
  }
  if (elements_end_ + unwritten_.size() + kRoomForEnding <= size_limit_) return true;
  unwritten_.resize(before);
  return false;
}

bool ArrayFile::flush() {
  if (unwritten_.empty()) return true;
  const uint64_t end = elements_end_ + unwritten_.size();
  std::string ending(kBracket);
  if (ending_size_ > unwritten_.size() + ending.size()) {
    ending.resize(ending_size_ - unwritten_.size(), ' ');
  }
  const bool written = extend_to(end + kRoomForEnding) && write_at(end, ending) &&
                       write_at(elements_end_, unwritten_);
  unwritten_.clear();
  if (!written) return false;
  elements_end_ = end;
  ending_size_ = kBracket.size();
  return true;
}

void ArrayFile::end_with(std::string_view line) {
  std::string ending = formatted("{}{}", line, kBracket);
  const uint64_t end = elements_end_ + ending.size();
  ending.resize(std::max(ending.size(), ending_size_), ' ');
  if (!extend_to(end) || !write_at(elements_end_, ending)) return;
  ending_size_ = end - elements_end_;
  if (::ftruncate(file_.get(), static_cast<off_t>(end)) == 0) file_size_ = end;
}

void ArrayFile::close() {
  unwritten_.shrink_to_fit();
  if (file_ && ::fstat(file_.get(), &when_closed_) == 0 && !path_.empty()) file_.reset();
}

bool ArrayFile::is_gone() const {
  struct stat found{};
  // A new file may get the inode of one that was removed.
  return !file_ && (::stat(path_.c_str(), &found) != 0 || found.st_ino != when_closed_.st_ino ||
                    found.st_size != when_closed_.st_size);
}

bool ArrayFile::reopen() {
  if (is_gone()) {
    errno = ENOENT;
  } else {
    file_.reset(::open(path_.c_str(), kOpenFlags));
  }
  return static_cast<bool>(file_);
}

bool ArrayFile::write_at(uint64_t offset, std::string_view text) {
  return (file_ || reopen()) && ::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 &&
         write_all(file_.get(), text);
}

bool ArrayFile::extend_to(uint64_t size) {
  if (size <= file_size_) return true;
  if (!write_at(file_size_, std::string(size - file_size_, ' '))) return false;
  file_size_ = size;
  return true;
}

}  // namespace ringrun::collector
