#pragma once

#define SHOAL_UPDATE_FAMILIES(X) X(Update)
