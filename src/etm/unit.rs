//! Each CPU's trace unit, as the `auxtrace_info` record describes it to the decoder.

use anyhow::{Context, Result, bail, ensure};

use crate::base::bytes::{Cursor, Put};

/// The bits of TRCCONFIGR.
pub mod config {
    pub const CYCLES: u32 = 1 << 4;
    pub const CONTEXT_ID: u32 = 1 << 6;
    /// A kernel that runs at EL2 leaves the thread's id in place of the virtual machine's.
    pub const CONTEXT_ID_AS_VMID: u32 = 1 << 7 | 1 << 15;
    pub const TIMESTAMPS: u32 = 1 << 11;
    pub const RETURN_STACK: u32 = 1 << 12;
}

const CORESIGHT: u32 = 3;
const ETM4_MAGIC: u64 = 0x4040_4040_4040_4040;
const ETE_MAGIC: u64 = 0x5050_5050_5050_5050;

/// A unit's registers, by their names in Arm's manual less the `TRC`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TraceUnit {
    pub cpu: u32,
    pub configr: u32,
    pub traceidr: u32,
    pub idr0: u32,
    pub idr1: u32,
    pub idr2: u32,
    pub idr8: u32,
    pub authstatus: u32,
    /// Only an ETE has one.
    pub devarch: Option<u32>,
}

impl TraceUnit {
    /// Its trace id, which marks its bytes in a shared buffer.
    pub fn id(&self) -> u8 {
        self.traceidr as u8 & 0x7f
    }

    /// Reads the body of an `auxtrace_info` record.
    pub fn parse_all(body: &[u8]) -> Result<Vec<TraceUnit>> {
        let mut f = Cursor(body);
        let (tracer, _reserved) = (f.u32()?, f.u32()?);
        ensure!(tracer == CORESIGHT, "its trace is not CoreSight's, but of type {tracer}");
        let (version, count, _pmu, _snapshot) = (f.u64()?, f.u32()?, f.u32()?, f.u64()?);
        ensure!(matches!(version, 1 | 2), "its trace units are described in version {version}");
        let mut unit = || {
            let (magic, cpu, len) = (f.u64()?, f.u64()? as u32, f.u64()?);
            let values = f.words(len)?;
            let value = |index| values.get(index).map(|it| it as u32).context("it lacks registers");
            Ok(TraceUnit {
                cpu,
                configr: value(0)?,
                traceidr: value(1)?,
                idr0: value(2)?,
                idr1: value(3)?,
                idr2: value(4)?,
                idr8: value(5)?,
                authstatus: value(6)?,
                devarch: match magic {
                    ETM4_MAGIC => None,
                    ETE_MAGIC => Some(value(7)?),
                    _ => bail!("it is neither an ETMv4 nor an ETE"),
                },
            })
        };
        (0..count).map(|_| unit().context("cannot use a trace unit")).collect()
    }

    /// The body of an `auxtrace_info` record, for events of type `pmu`.
    pub fn encode_all(units: &[TraceUnit], pmu: u32) -> Vec<u8> {
        let mut body = Vec::new();
        let header = [CORESIGHT.into(), 1, units.len() as u64 | u64::from(pmu) << 32, 0];
        header.into_iter().for_each(|word| body.put_u64(word));
        for it in units {
            let (magic, len) = if it.devarch.is_some() { (ETE_MAGIC, 8) } else { (ETM4_MAGIC, 7) };
            body.put_u64(magic);
            let values =
                [it.configr, it.traceidr, it.idr0, it.idr1, it.idr2, it.idr8, it.authstatus];
            for value in [it.cpu, len].into_iter().chain(values).chain(it.devarch) {
                body.put_u64(value.into());
            }
        }
        body
    }
}
