#pragma once

namespace shoal {

// From now on, in this process, a SoftmaxOutput label out of range is a warning and matches no
// class. MXNet's programs rely on that: its own example mlp_csv feeds pixels as labels.
void AllowStrayLabels();

}  // namespace shoal
