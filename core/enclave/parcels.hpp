// Mail that waits on the host's disk, sealed so that the host can hand it straight to its client.
#pragma once

#include "enclave/server.hpp"

namespace teems {

// Seals this epoch's mailbox for each enrolled client from `cursor` on, while they fit.
Status seal_parcels(Server& server, uint32_t& cursor, Bytes out, size_t& written);

// Folds one client's consecutive parcels into one. Reveals: whose they are, and their epochs.
Status fold_parcels(Server& server, ConstBytes in, Bytes out, size_t& written);

}  // namespace teems
