//! Stand-ins for the parts of Android that simpleperf meets. `docs/internals/building.md` lists them.

use std::path::Path;

use crate::device::{Device, Isa, User};
use crate::harness::art;

/// What an app's manifest allows.
#[derive(Clone, Copy, PartialEq)]
pub enum Manifest {
    Debuggable,
    Profileable,
    Neither,
    /// Debuggable, and signed with the platform's key.
    Platform,
    /// Debuggable, and in /system/priv-app.
    Privileged,
}

/// While this lives, the guest is a phone with Android 14 and `security.perf_harden=1`.
pub struct Android<'a>(&'a Device);

impl Android<'_> {
    pub fn boot(device: &Device) -> Android<'_> {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device/android");
        for script in ["am", "android", "chcon", "cmd", "id", "logcat", "pm"] {
            let contents = std::fs::read(sources.join(script)).unwrap();
            device.host.write(&format!("stand-ins/{script}"), contents);
        }
        for program in ["as_app", "services"] {
            let line = format!("'{}/{program}.c' -o stand-ins/{program}", sources.display());
            device.host.exec(Isa::Arm64.c_compiler().0, &line).ok();
        }
        device.push("stand-ins");
        device.ok(User::Root, "sh stand-ins/android boot $PWD/stand-ins");
        Android(device)
    }

    /// Plays another version, whose rules the stand-ins then apply.
    pub fn set_api_level(&self, level: u32) {
        self.0.ok(
            User::Root,
            &format!("setprop ro.build.version.sdk {level}; setprop security.perf_harden 1"),
        );
    }

    /// Installs the app of `tests/programs/art`, for `am start -n PACKAGE/.Main` to launch.
    pub fn install(&self, package: &str, manifest: Manifest, isa: Isa) {
        let (compiler, flags) = isa.c_compiler();
        art::build(&self.0.host, package, &compiler, flags);
        self.0.push(package);
        let listed = match manifest {
            Manifest::Debuggable => "1 0 default",
            Manifest::Profileable => "0 1 default",
            Manifest::Neither => "0 0 default",
            Manifest::Platform => "1 0 platform",
            Manifest::Privileged => "1 0 default:privapp",
        };
        let line = format!("android install {package} {package} {listed}");
        self.0.ok(User::Root, &format!("{line} && rm -r {package}"));
    }
}

impl Drop for Android<'_> {
    fn drop(&mut self) {
        let _ = self.0.adb_command(User::Root).args(["shell", "android halt"]).output();
    }
}
