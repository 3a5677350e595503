//! Authorized views, as Google's messages.

use bytes::Bytes;
use ebla_model::{
    AuthorizedView, Error, FamilySubset, Result, Subset, TableName, ViewChange, ViewId, ViewKey,
    check_view_id,
};

use super::messages::authorized_view::{self as message, FamilySubsets, ResponseView, SubsetView};
use super::messages::{self, CreateAuthorizedViewRequest, UpdateAuthorizedViewRequest};

const VIEWS: &str = "/authorizedViews/";

/// A change, and the view that it is for.
pub type Edit = (TableName, ViewId, ViewChange);

/// The full name of a view.
pub fn name(table: &TableName, id: &str) -> String {
    format!("{table}{VIEWS}{id}")
}

/// The table and the id in a view's full name.
pub fn split_name(name: &str) -> Result<(TableName, ViewId)> {
    let malformed = || {
        let form = "projects/P/instances/I/tables/T/authorizedViews/V";
        Error::invalid(format!("{name:?} is not a view's name of the form {form}"))
    };
    let (table, id) = name.rsplit_once(VIEWS).ok_or_else(malformed)?;
    check_view_id(id)?;
    Ok((table.parse()?, id.into()))
}

/// How much of a view a request asks for.
pub fn decode_detail(number: i32, default: ResponseView) -> Result<ResponseView> {
    match ResponseView::try_from(number) {
        Ok(ResponseView::Unspecified) => Ok(default),
        detail => detail.map_err(|_| Error::invalid(format!("unknown response view {number}"))),
    }
}

/// The message for a view.
pub fn describe(
    table: &TableName,
    view: &AuthorizedView,
    detail: ResponseView,
) -> messages::AuthorizedView {
    let mut described =
        messages::AuthorizedView { name: name(table, &view.id), ..Default::default() };
    if detail != ResponseView::NameOnly {
        described.etag.clone_from(&view.etag);
        described.deletion_protection = view.deletion_protection;
    }
    if detail == ResponseView::Full {
        described.authorized_view = Some(message::AuthorizedView::SubsetView(encode(&view.subset)));
    }
    described
}

fn encode(subset: &Subset) -> SubsetView {
    let keys = |keys: &[ViewKey]| keys.iter().map(|key| Bytes::from(key.0.clone())).collect();
    let families = subset.families.iter().map(|(name, family)| {
        let (qualifiers, qualifier_prefixes) =
            (keys(&family.qualifiers), keys(&family.qualifier_prefixes));
        (name.to_string(), FamilySubsets { qualifiers, qualifier_prefixes })
    });
    SubsetView { row_prefixes: keys(&subset.row_prefixes), family_subsets: families.collect() }
}

fn decode(kind: Option<message::AuthorizedView>) -> Subset {
    let Some(message::AuthorizedView::SubsetView(subset)) = kind else { return Subset::default() };
    let keys = |keys: Vec<Bytes>| keys.into_iter().map(|key| ViewKey(key.into())).collect();
    let families = subset.family_subsets.into_iter().map(|(name, family)| {
        let (qualifiers, qualifier_prefixes) =
            (keys(family.qualifiers), keys(family.qualifier_prefixes));
        (name.into(), FamilySubset { qualifiers, qualifier_prefixes })
    });
    Subset { row_prefixes: keys(subset.row_prefixes), families: families.collect() }
}

/// An etag, unless the request has left it out.
pub fn decode_etag(etag: String) -> Option<String> {
    Some(etag).filter(|etag| !etag.is_empty())
}

/// Reads `CreateAuthorizedView`.
pub fn decode_create(request: CreateAuthorizedViewRequest) -> Result<Edit> {
    let view = request.authorized_view.unwrap_or_default();
    let (subset, deletion_protection) = (decode(view.authorized_view), view.deletion_protection);
    let change = ViewChange::Create { subset, deletion_protection };
    check_view_id(&request.authorized_view_id)?;
    Ok((request.parent.parse()?, request.authorized_view_id.into(), change))
}

/// Reads `UpdateAuthorizedView`. With no mask, it sets the fields that are not at their defaults.
pub fn decode_update(request: UpdateAuthorizedViewRequest) -> Result<Edit> {
    let view = request.authorized_view.unwrap_or_default();
    let paths = request.update_mask.unwrap_or_default().paths;
    let mut sets_subset = paths.is_empty() && view.authorized_view.is_some();
    let mut sets_protection = paths.is_empty() && view.deletion_protection;
    for path in &paths {
        match path.as_str() {
            "subset_view" => sets_subset = true,
            "deletion_protection" => sets_protection = true,
            "*" => (sets_subset, sets_protection) = (true, true),
            "etag" => {}
            _ => {
                let known = "subset_view, deletion_protection or *";
                return Err(Error::invalid(format!("cannot update {path:?}; name {known}")));
            }
        }
    }
    let (table, id) = split_name(&view.name)?;
    let change = ViewChange::Update {
        subset: sets_subset.then(|| decode(view.authorized_view)),
        deletion_protection: sets_protection.then_some(view.deletion_protection),
        etag: decode_etag(view.etag),
    };
    Ok((table, id, change))
}
