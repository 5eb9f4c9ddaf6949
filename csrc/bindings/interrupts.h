#pragma once

namespace braid {

/// Lets Python's signal handlers run during planning. If one raises, as Ctrl-C's does, planning is
/// given up, and the exception comes out when the call returns to Python.
void listen_for_signals();

}  // namespace braid
