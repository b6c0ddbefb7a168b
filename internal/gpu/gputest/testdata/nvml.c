// A stand-in for libnvidia-ml.so.1. Its GPUs are files in the folder $NVML_STANDIN, each holding a number:
//
//   count                                the cards
//   init                                 what nvmlInit returns, or -1 to hang
//   onboard                              1 gives card N the PCI address 00:0N.0, which a guest has
//   N.busy N.used N.energy N.ecc         percent, MiB, millijoules and uncorrectable errors of card N
//   N.lost N.hung N.recovery             1, 1, and an nvmlDeviceGpuRecoveryAction_t
//   N.mig                                its MIG instances
//   N.xid                                an event, which is removed when it is delivered
//
// Minor numbers run against the indices. Cards 0 and 2, and 1 and 3, have an NVLink; 0 and 1, and 2 and 3, share a switch.
// Like an old driver, it lacks nvmlDeviceGetRemappedRows and nvmlDeviceGetMemoryInfo_v2.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15, CARDS = 16, SLOTS = 7 };
typedef unsigned long long u64;
typedef struct { int card, slot; } device; // slot is 0 for the card itself
static device devices[CARDS][SLOTS + 1];

static void locate(char *path, int card, const char *key) {
	if (card < 0)
		snprintf(path, 4096, "%s/%s", getenv("NVML_STANDIN"), key);
	else
		snprintf(path, 4096, "%s/%d.%s", getenv("NVML_STANDIN"), card, key);
}

static long long get(int card, const char *key) {
	char path[4096];
	long long value = 0;
	locate(path, card, key);
	FILE *file = fopen(path, "r");
	if (file && fscanf(file, "%lld", &value) != 1)
		value = 0;
	if (file)
		fclose(file);
	return value;
}

static int state(device *d) {
	while (get(d->card, "hung"))
		usleep(20000);
	return get(d->card, "lost") ? LOST : OK;
}

int nvmlInit_v2(void) {
	while (get(-1, "init") < 0)
		usleep(20000);
	for (int card = 0; card < CARDS; card++)
		for (int slot = 0; slot <= SLOTS; slot++)
			devices[card][slot] = (device){card, slot};
	return get(-1, "init");
}

const char *nvmlErrorString(int result) { return result == LOST ? "GPU is lost" : result == 18 ? "Driver/library version mismatch" : "Unknown Error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = get(-1, "count"), OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device **d) { return *d = &devices[index][0], get(index, "lost") ? LOST : OK; }
int nvmlDeviceGetMinorNumber(device *d, unsigned *minor) { return *minor = get(-1, "count") - 1 - d->card, OK; }

int nvmlDeviceGetUUID(device *d, char *uuid, unsigned size) {
	snprintf(uuid, size, "%s-0000000%x-000%d-0000-0000-000000000000", d->slot ? "MIG" : "GPU", d->card, d->slot);
	return OK;
}

int nvmlDeviceGetName(device *d, char *name, unsigned size) {
	snprintf(name, size, "NVIDIA A100-SXM4-40GB%s", d->slot ? " MIG 1g.5gb" : "");
	return OK;
}

int nvmlDeviceGetMemoryInfo(device *d, struct { u64 total, free, used; } *memory) {
	memory->total = (d->slot ? 5ULL : 40ULL) << 30;
	memory->used = get(d->card, "used") << 20;
	return state(d);
}

int nvmlDeviceGetPciInfo_v3(device *d, struct { char legacy[16]; unsigned domain, bus, device; } *pci) {
	pci->domain = 0, pci->bus = get(-1, "onboard") ? 0 : 0xa0 + d->card, pci->device = pci->bus ? 0 : d->card;
	return OK;
}

int nvmlDeviceGetUtilizationRates(device *d, unsigned *rates) { return rates[0] = get(d->card, "busy"), get(d->card, "mig") ? NOT_SUPPORTED : state(d); }
int nvmlDeviceGetTotalEnergyConsumption(device *d, u64 *energy) { return *energy = get(d->card, "energy"), state(d); }
int nvmlDeviceGetTotalEccErrors(device *d, int kind, int counter, u64 *count) { return *count = kind == 1 && counter == 0 ? get(d->card, "ecc") : 99, state(d); }

int nvmlDeviceGetFieldValues(device *d, int count, struct { unsigned field, scope; u64 time, latency; int type, result; u64 value; } *values) {
	values->result = values->field == 230 ? OK : NOT_SUPPORTED;
	values->value = get(d->card, "recovery");
	return state(d);
}

int nvmlDeviceGetP2PStatus(device *a, device *b, int capability, int *status) { return *status = capability == 2 && (a->card ^ b->card) == 2 ? 0 : 5, OK; }
int nvmlDeviceGetTopologyCommonAncestor(device *a, device *b, int *level) { return *level = (a->card ^ b->card) == 1 ? 10 : 50, OK; }

int nvmlDeviceGetMigMode(device *d, unsigned *mode, unsigned *pending) { return *mode = *pending = get(d->card, "mig") > 0, OK; }
int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *count) { return *count = SLOTS, OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned slot, device **mig) { return *mig = &devices[d->card][slot + 1], slot < get(d->card, "mig") ? OK : NOT_FOUND; }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *id) { return *id = 6 + d->slot, OK; }
int nvmlDeviceGetComputeInstanceId(device *d, unsigned *id) { return *id = 0, OK; }

int nvmlEventSetCreate(void **set) { return *set = devices, OK; }
int nvmlDeviceRegisterEvents(device *d, u64 kinds, void *set) { return OK; }

int nvmlEventSetWait_v2(void *set, struct { device *device; u64 kind, data; unsigned gi, ci; } *event, unsigned millis) {
	for (unsigned waited = 0; waited < millis; waited += 250, usleep(250000))
		for (int card = get(-1, "count") - 1; card >= 0; card--)
			if ((event->data = get(card, "xid"))) {
				char path[4096];
				locate(path, card, "xid");
				unlink(path);
				event->device = &devices[card][0], event->kind = 8, event->gi = event->ci = ~0U;
				return OK;
			}
	return TIMEOUT;
}
