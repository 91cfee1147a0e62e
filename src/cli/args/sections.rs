//! The flags that ask for sections, and for the flight recorder.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::base::values;
use crate::collect::record::{FlightPlan, SidebandRequest, Trigger};
use crate::sys::android::Android;
use crate::sys::atrace;

#[derive(clap::Args)]
#[command(next_help_heading = "Sections")]
pub struct SectionArgs {
    /// Store the sections that programs mark through android.os.Trace, ATrace or trace_marker. On
    /// Android, also those of these atrace categories [default: gfx,view,input,dalvik]
    #[arg(long, value_name = "CATEGORY,...", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = atrace::DEFAULT_CATEGORIES)]
    sections: Option<String>,

    /// Make each call of this function a section; needs root, and may be repeated
    #[arg(long, value_name = "[BINARY:]NAME")]
    section_function: Vec<String>,
}

impl SectionArgs {
    pub fn is_given(&self) -> bool {
        self.sections.is_some() || !self.section_function.is_empty()
    }

    pub fn has_functions(&self) -> bool {
        !self.section_function.is_empty()
    }

    pub fn request(&self) -> Result<SidebandRequest> {
        ensure!(
            Android::is_present()
                || self.sections.iter().all(|it| it == atrace::DEFAULT_CATEGORIES),
            "only Android has categories; give --sections alone"
        );
        Ok(SidebandRequest {
            markers: self.sections.as_deref().map(atrace::tags).transpose()?,
            functions: self.section_function.clone(),
            ..SidebandRequest::default()
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Flight recorder")]
pub struct FlightArgs {
    /// Keep only this much in memory. Write it at the end, and to a numbered file at each SIGUSR2
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    #[arg(conflicts_with_all = ["repeat", "size_limit", "post_unwind"])]
    keep_last: Option<Duration>,

    /// Also write it when a section of this name has taken longer; may be repeated
    #[arg(long, value_name = "NAME=MS", requires = "keep_last", value_parser = trigger)]
    dump_when: Vec<Trigger>,
}

fn trigger(text: &str) -> Result<Trigger> {
    let (name, time) =
        text.rsplit_once('=').filter(|it| !it.0.is_empty()).context("expected NAME=MS")?;
    let time = values::milliseconds(time).context("after the =")?;
    Ok(Trigger { section: name.to_owned(), slower_than: values::nanos(time) })
}

impl FlightArgs {
    pub fn plan(&self, sections: &SectionArgs) -> Result<Option<FlightPlan>> {
        ensure!(
            self.dump_when.is_empty() || sections.is_given(),
            "--dump-when needs --sections or --section-function"
        );
        let plan =
            |length| FlightPlan { length: values::nanos(length), triggers: self.dump_when.clone() };
        Ok(self.keep_last.map(plan))
    }
}
