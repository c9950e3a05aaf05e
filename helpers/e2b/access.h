/* Finding out who sent a request, and which sandbox it may open. */
#pragma once

#include "call.h"

/* Checks what the route asks for, and sets the request's caller. After a token, call->sandbox is set too. */
int access_check(Call *call, Error *error);

/* Finds the sandbox whose access token `matches` accepts, and goes on as if that token had been sent. If the
 * request names a sandbox, only that one's tokens are tried. It gives unauthorized if none is accepted. */
int access_by_signature(Call *call, bool (*matches)(const char *token, void *userdata), void *userdata,
                        Error *error);
/* Makes the key with this id the caller, unless it has been revoked. */
int access_by_key_id(Call *call, const char *key, Error *error);

/* Like ACCESS_TOKEN, but it never wakes the sandbox. */
int access_by_token_alone(Call *call, Error *error);

/* Connects call->request.target.connection to the sandbox that the token opens. It wakes a sandbox that was
 * made with autoResume, and gives -ESHUTDOWN for any other that does not run. */
int access_connect(Call *call, Error *error);
