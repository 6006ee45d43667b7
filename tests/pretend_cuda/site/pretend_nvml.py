"""NVML's view of the pretend cards. All slices are parts of one more card."""

from types import SimpleNamespace

from pretend_cards import FOLDER, cards

_DESKTOP_PID, _HOST_PIDS = 2**22 + 1, 2**23


def amend_gpus(gpus):
    gpus._DRIVER_FILES = [FOLDER]


def amend_pynvml(pynvml):
    def slices():
        return [card for card in cards() if card.uuid.startswith("MIG-")]

    def boards():
        whole = [card for card in cards() if card not in slices()]
        return whole + [SimpleNamespace(uuid="GPU-sliced")] * bool(slices())

    def pick(found):
        if not found:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return found[0]

    def desktop(card):
        return [SimpleNamespace(pid=_DESKTOP_PID, usedGpuMemory=card.desktop)] * bool(card.desktop)

    def computing(card):
        offset = _HOST_PIDS * card.in_container
        return [SimpleNamespace(pid=one.pid + offset, usedGpuMemory=one.bytes) for one in card.users()]

    vars(pynvml).update(
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "0.0",
        nvmlDeviceGetCount=lambda: len(boards()),
        nvmlDeviceGetHandleByIndex=lambda index: boards()[index],
        nvmlDeviceGetHandleByUUID=lambda uuid: pick([card for card in cards() if card.uuid == uuid]),
        nvmlDeviceGetUUID=lambda card: card.uuid,
        nvmlDeviceGetMaxMigDeviceCount=lambda board: 7 * (board.uuid == "GPU-sliced"),
        nvmlDeviceGetMigDeviceHandleByIndex=lambda board, index: pick(slices()[index:]),
        nvmlDeviceGetMemoryInfo=lambda card: SimpleNamespace(used=card.used(), total=card.total),
        nvmlDeviceGetComputeMode=lambda card: pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS * card.exclusive,
        nvmlDeviceGetUtilizationRates=lambda card: SimpleNamespace(gpu=0),
        nvmlDeviceGetGraphicsRunningProcesses=desktop,
        nvmlDeviceGetComputeRunningProcesses=lambda card: desktop(card) + computing(card),
    )
