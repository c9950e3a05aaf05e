/* GET /files */
#pragma once

#include "call.h"

int envd_download(Call *call, Error *error);
