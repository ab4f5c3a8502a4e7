//! Writes a file so that the one that was there stays whole until the new one is.

use std::fs::{self, File};
use std::path::Path;

use crate::{Error, Result};

pub(super) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::of_file(path, cause);
    // Saving to a link changes the file that it points to.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(failed)?;
    if let Ok(old) = fs::metadata(&target) {
        file.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    write(file.as_file_mut())?;
    file.persist(target).map(drop).map_err(|error| failed(error.error))
}
