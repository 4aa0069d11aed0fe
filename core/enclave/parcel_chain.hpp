// The keys of a client's parcels: a hash chain, of which both ends forget what is no longer needed.
// Its steps follow from the epochs that the client reports as saved, so they are public.
#pragma once

#include "enclave/server.hpp"

namespace teems {

// Takes the client's key if the server has none of its chain, or only an earlier one.
void adopt_parcel_chain(Server& server, size_t local, const RequestExtension& extension);

// Back to version 1, whose client knows only its secret.
void drop_parcel_chain(Server& server, size_t local);

// Steps each chain whose client has saved a parcel of the present step, and so all earlier ones.
void advance_parcel_chains(Server& server);

// Null for a step that is forgotten, or not yet reached.
const crypto::Block* chain_key_at(const Server& server, size_t local, uint32_t step);

}  // namespace teems
