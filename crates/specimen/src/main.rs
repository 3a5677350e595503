//! Writes the databases in `stored/` anew, each with the cells that its server had.

use std::path::Path;
use std::{fs, io};

use ebla_specimen::{Kind, Size, Specimen, listing};

fn main() -> io::Result<()> {
    for (name, kind) in [("folder", Kind::Folder), ("bucket", Kind::Bucket)] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("stored").join(name);
        let (specimen, rows) = Specimen::make(kind, Size::Full);
        if root.exists() {
            fs::remove_dir_all(&root)?;
        }
        for (file, bytes) in &specimen.files {
            let path = root.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(path, bytes)?;
        }
        fs::write(root.with_extension("cells"), listing(&rows))?;
        let backed_up = specimen.rows_of_backup().map_err(io::Error::other)?;
        fs::write(root.with_extension("backup.cells"), listing(&backed_up))?;
    }
    Ok(())
}
