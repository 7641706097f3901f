/* Of MPE, trace-record has the logging calls. */
#include "mpe_log.h"
