"""Calls the report library that the argument names, on perf.data and map.txt."""

import ctypes as c
import sys

lib = c.CDLL(sys.argv[1])
lib.CreateReportLib.restype = lib.ReportUtils_Create.restype = c.c_void_p
lib.GetSymbolOfCurrentSample.restype = c.POINTER(c.c_char_p)
lib.ConvertHWTimeToPerfTime.restype = lib.ConvertPerfTimeToHWTime.restype = c.c_uint64

report = c.c_void_p(lib.CreateReportLib())
lib.DisableDemangle(report)
lib.GetNextSample(report)
print(
    lib.GetSymbolOfCurrentSample(report)[2].decode(),
    lib.ConvertHWTimeToPerfTime(report, c.c_uint64(40)),
    lib.ConvertPerfTimeToHWTime(report, c.c_uint64(1100)),
)

utils, name = c.c_void_p(lib.ReportUtils_Create()), c.create_string_buffer(100)
lib.ReportUtils_AddProguardMappingFile(utils, b"map.txt")
found = [
    bool(lib.ReportUtils_DeObfuscateJavaMethods(utils, method, name, c.c_size_t(size)))
    for method, size in [(b"a.b", 100), (b"a.b", 5), (b"z.b", 100)]
]
print(found[0], name.value.decode(), *found[1:])
lib.ReportUtils_Destroy(utils)
