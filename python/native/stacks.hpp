#pragma once

// The Python stacks in a hang report. Both functions need the GIL.
namespace ringrun::python {

// A second call does nothing.
void offer_stacks(unsigned long main_thread);
// Must come before the interpreter ends.
void withdraw_stacks();

}  // namespace ringrun::python
