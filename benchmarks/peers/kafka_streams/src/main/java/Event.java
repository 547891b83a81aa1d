/**
 * What the rules need of a record.
 *
 * @param subject the core or the run that it is about
 * @param phase the state that it names, where its type does not say
 * @param since when that state began, which for a pod is before the snapshot's time
 */
record Event(long time, String type, String subject, String phase, long since) {}
