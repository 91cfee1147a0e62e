//! Asking Android's processes to write their trace markers.

use anyhow::{Context, Result, ensure};

use super::android::Android;
use super::setting::Guardian;

const TAGS: &str = "debug.atrace.tags.enableflags";

/// The names of `atrace`'s categories, in the order of their bits.
const CATEGORIES: &str = "- gfx input view webview wm am sm audio video camera hal app res dalvik \
    rs bionic power pm ss database network adb vibrator aidl nnapi rro thermal";

/// What goes into a frame, besides an app's own sections.
pub const DEFAULT_CATEGORIES: &str = "gfx,view,input,dalvik";

/// The tags of a list of categories. An app's own are always among them.
pub fn tags(list: &str) -> Result<u64> {
    let names = || CATEGORIES.split(' ').skip(1);
    list.split(',').chain(["app"]).try_fold(0, |tags, name| {
        let bit = names().position(|it| it == name).with_context(|| {
            format!(
                "there is no category '{name}'; they are {}",
                Vec::from_iter(names()).join(", ")
            )
        })?;
        Ok(tags | 2 << bit)
    })
}

/// Has the markers on until it is dropped.
pub struct Atrace {
    /// Each property with its old value. The tags come last, as a change to them makes processes
    /// read the others.
    old: [(&'static str, String); 3],
    tags: String,
    _guardian: Guardian,
}

impl Atrace {
    pub fn check_idle(android: &Android) -> Result<()> {
        let is_idle = android.get(TAGS).trim_start_matches(['0', 'x']).is_empty();
        ensure!(is_idle, "another tracer has set {TAGS}");
        Ok(())
    }

    pub fn enable(android: &Android, tags: u64) -> Result<Atrace> {
        let tags = format!("{tags:#x}");
        let new = [("debug.atrace.app_0", "*"), ("debug.atrace.app_number", "1"), (TAGS, &tags)];
        let old = new.map(|(name, _)| (name, android.get(name).to_owned()));
        let words = Vec::from_iter(old.iter().flat_map(|(name, it)| [name.as_ref(), it.as_ref()]));
        let undo = r#"setprop "$1" "$2" && setprop "$3" "$4" && setprop "$5" "$6""#;
        let atrace = Atrace { _guardian: Guardian::spawn(undo, &words), old, tags: tags.clone() };
        new.iter().try_for_each(|(name, value)| android.set(name, value))?;
        Ok(atrace)
    }

    fn put_back(&self) -> Result<()> {
        let android = Android::require("ATrace")?;
        // Any other tags are those of a tracer that has started since, and will clean up itself.
        if [&self.tags, &self.old[2].1].contains(&&android.get(TAGS).to_owned()) {
            self.old.iter().try_for_each(|(name, value)| android.set(name, value))?;
        }
        Ok(())
    }
}

impl Drop for Atrace {
    fn drop(&mut self) {
        self.put_back().unwrap_or_else(|error| log::warn!("{error:#}"));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn categories_have_the_bits_of_libcutils() {
        assert_eq!(super::tags("gfx,view,dalvik,aidl").unwrap(), 0x100_500a);
        assert!(super::tags("-").is_err());
    }
}
