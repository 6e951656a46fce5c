#pragma once

#include <cstdint>
#include <string>

namespace ringrun {

// With three significant digits and a decimal unit, as links are measured: "999 B", "25.6 MB".
std::string readable_bytes(double bytes);

// The same for a time: "125 ns", "1.50 ms", "7200 s".
std::string readable_nanoseconds(double nanoseconds);

// With a comma between thousands: "1,024".
std::string readable_count(uint64_t count);

}  // namespace ringrun
