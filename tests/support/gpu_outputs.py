"""What the vendors' tools print of made-up cards: `{call: (exit status, output)}`."""

from textwrap import dedent

MIB = 1024**2


def nvidia_uuid(index):
    return f"GPU-{index + 0xA0:02x}5c9e71-3f0b-8d42-6a17-c40e92b7d5f8"


def mig_uuid(index, position):
    return f"MIG-{index + 0xA0:02x}{position:02x}41d7-90be-5c33-8f6a-17d2e4b09c65"


def pci_address(index):
    return f"0000:{0x0A + 0x11 * index:02x}:00.0"


def amd_serial(index):
    return 0x05E1C3A7942B6D00 + index


def _node(index, card):
    return index + 2 if card.node is None else card.node


def nvidia_smi(cards, old):
    rows, listing = [], []
    for ordinal, (index, card) in enumerate(cards.items()):
        rows.append(
            {
                "index": ordinal,
                "uuid": nvidia_uuid(index),
                "driver_version": "470.57.02" if old else "580.82.07",
                "memory.total": "[Insufficient Permissions]" if card.mig else card.total_mib,
                "memory.used": "[Insufficient Permissions]" if card.mig else card.used_mib,
                "ecc.errors.uncorrected.volatile.total": _or(card.errors, "[N/A]"),
                "mig.mode.current": "Enabled" if card.mig else "[N/A]",
                "compute_cap": card.architecture,
                "name": card.name,
            }
        )
        listing.append(f"GPU {ordinal}: {card.name} (UUID: {nvidia_uuid(index)})")
        listing += [
            f"  MIG {profile:<11} Device {n:>2}: (UUID: {mig_uuid(index, n)})"
            for n, profile in enumerate(card.mig)
        ]
    if not rows:
        return {}

    def query(fields):
        call = f"nvidia-smi --query-gpu={','.join(fields)} --format=csv,noheader,nounits"
        if old and "compute_cap" in fields:
            return {call: (2, 'Field "compute_cap" is not a valid field to query.\n')}
        return {call: (0, "\n".join(", ".join(str(row[f]) for f in fields) for row in rows))}

    without_capability = [field for field in rows[0] if field != "compute_cap"]
    return query(rows[0]) | query(without_capability) | {"nvidia-smi -L": (0, "\n".join(listing))}


def amd_smi(cards, old):
    def size(mib):
        return mib if old else {"value": mib, "unit": "MB"}

    listed, static, metrics = [], [], []
    for gpu, (index, card) in enumerate(cards.items()):
        listed.append(
            {
                "gpu": gpu,
                "bdf": pci_address(index),
                "uuid": f"{index:02x}ff74a1-0000-1000-80e1-c3a7942b6d00",
                "kfd_id": 41000 + index,
                "node_id": _node(index, card),
                "partition_id": 0,
            }
        )
        asic = {
            "market_name": card.name,
            "vendor_id": "0x1002",
            "asic_serial": f"0x{amd_serial(index):016X}",
            "target_graphics_version": card.architecture,
        }
        static.append(
            {"gpu": gpu, "asic": asic, "driver": {"name": "amdgpu", "version": "6.14.14"}}
        )
        ecc = {"total_correctable_count": 3, "total_uncorrectable_count": card.errors}
        memory = {
            "total_vram": size(card.total_mib),
            "used_vram": size(card.used_mib),
            "free_vram": size(card.total_mib - card.used_mib),
        }
        metrics.append(
            {"gpu": gpu, "ecc": "N/A" if card.errors is None else ecc, "mem_usage": memory}
        )
    return {
        "amd-smi list --json": (0, listed),
        "amd-smi static --asic --driver --json": (0, static if old else {"gpu_data": static}),
        "amd-smi metric --mem-usage --ecc --json": (0, metrics if old else {"gpu_data": metrics}),
    }


def rocm_smi(cards, old):
    document = {}
    for number, (index, card) in enumerate(cards.items()):
        document[f"card{number}"] = {
            "Unique ID": hex(amd_serial(index)),
            "PCI Bus": pci_address(index).upper(),
            "VRAM Total Memory (B)": str(card.total_mib * MIB),
            "VRAM Total Used Memory (B)": str(card.used_mib * MIB),
            "Card series" if old else "Card Series": card.name,
        } | ({} if old else {"Node ID": str(_node(index, card)), "GFX Version": card.architecture})
    document["system"] = {"Driver version": "6.14.14"}
    shown = "--showproductname --showbus --showuniqueid --showdriverversion --showmeminfo vram"
    return {f"rocm-smi {shown} --json": (0, document)}


def rocminfo(cards, wsl):
    agents = [_agent(1, "AMD EPYC 9654 96-Core Processor", "CPU-XX", None, 0, 1_000_000)]
    for index, card in sorted(cards.items(), key=lambda entry: _node(*entry)):
        uuid = "GPU-XX" if wsl else f"GPU-{amd_serial(index):016x}"
        location = 0 if wsl else int(pci_address(index)[5:7], 16) << 8
        agents.append(
            _agent(len(agents) + 1, card.name, uuid, card.architecture, location, card.total_mib)
        )
    banner = "WSL environment detected." if wsl else "\x1b[37mROCk module is loaded\x1b[0m"
    head = f"{banner}\n==========\nHSA Agents\n==========\n"
    return {"rocminfo": (0, head + "".join(agents) + "*** Done ***")}


def _agent(number, name, uuid, architecture, location, mib):
    text = f"""\
        *******
        Agent {number:<18}
        *******
          Name:                    {architecture or name:<35}
          Uuid:                    {uuid:<35}
          Marketing Name:          {name:<35}
          Node:                    {number - 1:<35}
          Device Type:             {"GPU" if architecture else "CPU":<35}
          Cacheline Size:          64(0x40)
          BDFID:                   {location:<35}
          Pool Info:
            Pool 1
              Segment:                 GLOBAL; FLAGS: COARSE GRAINED
              Size:                    {mib * 1024}({mib * 1024:#x}) KB
            Pool 2
              Segment:                 GROUP
              Size:                    64(0x40) KB
          ISA Info:
            ISA 1
              Name:                    amdgcn-amd-amdhsa--{architecture}
        """
    return dedent(text)


def _or(value, missing):
    return missing if value is None else value
