//! Writes files so that neither a crash nor a full disk loses anything.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// New contents that lie complete beside their file, ready to take its place.
struct Staged {
    temporary: NamedTempFile,
    target: std::path::PathBuf,
}

/// Replaces each `(path, old, new)`, or none of them if one cannot be prepared: a fix can span
/// files. Permissions and symbolic links are kept, and a file that no longer holds `old` is refused.
pub fn replace_all<'a, Text: AsRef<str>>(
    files: impl IntoIterator<Item = (&'a Path, Text, Text)>,
) -> Result<()> {
    let mut prepared = Vec::new();
    for (path, old, new) in files {
        let staged = stage(path, new.as_ref()).with_context(|| failure(path))?;
        prepared.push((staged.temporary.into_temp_path(), staged.target, old));
    }
    for (_, target, old) in &prepared {
        let now = File::open(target).and_then(|it| selfheal_python::read_text(target, it));
        ensure!(
            now.with_context(|| failure(target))? == old.as_ref(),
            "{}: it changed meanwhile",
            failure(target)
        );
    }
    for (temporary, target, _) in prepared {
        temporary.persist(&target).with_context(|| failure(&target))?;
    }
    Ok(())
}

/// Applies a repair, which may also create files, wholly or not at all.
pub fn apply(changes: &[selfheal_repair::Change]) -> Result<()> {
    let mut created = Vec::new();
    let mut create = |path: &Path| -> Result<()> {
        std::fs::create_dir_all(path.parent().context("it is not a file")?)?;
        File::create_new(path)?;
        created.push(path.to_owned());
        Ok(())
    };
    let mut new_files = changes.iter().filter(|change| change.old.is_none());
    new_files
        .try_for_each(|change| create(&change.path).with_context(|| failure(&change.path)))
        .and_then(|()| replace_all(changes.iter().map(|it| (&*it.path, it.old_text(), &*it.new))))
        .inspect_err(|_| created.iter().for_each(|path| drop(std::fs::remove_file(path))))
}

/// Writes a file whether or not it exists.
pub fn overwrite(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<_> {
        // An empty file first, so that a new one gets the user's usual permissions.
        let is_new = File::create_new(path).is_ok();
        let staged = stage(path, text).inspect_err(|_| {
            if is_new {
                std::fs::remove_file(path).ok();
            }
        })?;
        Ok(staged.temporary.persist(staged.target)?)
    };
    write().map(drop).with_context(|| failure(path))
}

fn failure(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn stage(path: &Path, text: &str) -> Result<Staged> {
    let target = path.canonicalize()?;
    let metadata = target.metadata()?;
    ensure!(metadata.is_file(), "it is not a plain file");
    // A rename would replace even a file that the user may not write, so the system is asked.
    File::options().write(true).open(&target)?;
    let folder = target.parent().context("it lies in no folder")?;
    let mut temporary = NamedTempFile::with_prefix_in(".selfheal-", folder)?;
    temporary.as_file_mut().write_all(text.as_bytes())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Root in a container must not take the user's files. Others may lack the right to give one.
        fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid())).ok();
    }
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_all()?;
    Ok(Staged { temporary, target })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_when_one_file_changed_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (folder.path().join("a.py"), folder.path().join("b.py"));
        std::fs::write(&first, "old").unwrap();
        std::fs::write(&second, "typed").unwrap();
        let error = replace_all([(&*first, "old", "new"), (&*second, "old", "new")]).unwrap_err();
        assert!(error.to_string().ends_with("b.py: it changed meanwhile"));
        assert_eq!(std::fs::read_to_string(first).unwrap(), "old");
        assert_eq!(std::fs::read_to_string(second).unwrap(), "typed");
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
