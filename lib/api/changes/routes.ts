import { EXPORT, exportObjects } from '../../service/changes/export.ts';
import { CHANGE, change, CHANGES, changes, HISTORY, history } from '../../service/changes/timelines.ts';
import { READERS, type Route } from '../http.ts';

export const changeRoutes: Route[] = [
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/changes',
    roles: READERS,
    summary: 'Every change in a range of time, oldest first, with gaps in place',
    query: Object.keys(CHANGES),
    handle: changes,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/change',
    roles: READERS,
    summary: 'One change in full, with the object before and after it',
    query: Object.keys(CHANGE),
    handle: change,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/history',
    roles: READERS,
    summary: "One object's changes, newest first, across deletions and epochs",
    query: Object.keys(HISTORY),
    handle: history,
  },
  {
    method: 'GET',
    path: '/v1/clusters/:cluster/export',
    roles: READERS,
    summary: 'Clean manifests of an object, a kind or a namespace, as they were',
    query: Object.keys(EXPORT),
    handle: exportObjects,
  },
];
