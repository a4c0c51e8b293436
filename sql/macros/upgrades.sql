-- A new revision of an importer may measure the same capture differently, so `diff` and `trend` keep revisions apart.

-- Release 1.0.0 stored no revision.
CREATE MACRO _revision(stored) AS coalesce(stored, 1);

-- An aggregate over rows of `runs`: whether an upgrade of proflake lies between some of them. Each importer counts its
-- own revisions, and a format's JSON export has that format's importer. So runs of different kinds can be compared,
-- unless one has steps from revision 1: every importer has found steps differently since, and some files changed kind.
CREATE MACRO _spans_an_upgrade(kind, revision, steps) AS
count(DISTINCT (replace(kind, '_json', ''), _revision(revision))) > count(DISTINCT replace(kind, '_json', ''))
OR (bool_or(_revision(revision) = 1 AND len(steps) > 0) AND max(_revision(revision)) > 1);
