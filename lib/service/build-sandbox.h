/* Starting the sandboxes that a build needs: its builder, and the guest that is saved with the image. A
 * request about a volume's files starts its sandbox in the same way. */
#pragma once

#include "client-claim.h"
#include "service-request.h"

/* Launches and claims a sandbox, as one of the tenant's. So it counts against the quota of sandboxes, and a
 * revocation of the key ends it. Sizes and times above the key's ceilings are lowered to them. `request` is
 * the Request.
 *
 * The sandbox is closed. Otherwise any key of the tenant could read the build's secrets, or alter its image.
 */
int build_sandbox_start(void *request, Connection *connection, const Claim *claim, Error *error);
